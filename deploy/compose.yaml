# docker compose -f deploy/compose.yaml up --build
# Every port is published on loopback only, so no token is required.
name: confabn

services:
  confabn:
    build: { context: .., target: cpu }
    environment:
      CONFABN_ALLOW_UNAUTHENTICATED: "true"
      CONFABN_HTTP_PORT: "8080"
      XDG_CACHE_HOME: /var/cache
    ports: ["127.0.0.1:50051:50051", "127.0.0.1:8080:8080"]
    volumes: [cache:/var/cache/confabn]
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    stop_grace_period: 70s
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true" # As a viewer. There is no administrator to log in as.
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /var/lib/grafana/dashboards/confabn.json
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/confabn.yaml:ro
      - ./grafana/provider.yaml:/etc/grafana/provisioning/dashboards/confabn.yaml:ro
      - ./grafana/dashboard.json:/var/lib/grafana/dashboards/confabn.json:ro
    ports: ["127.0.0.1:3000:3000"]
    restart: unless-stopped

volumes:
  cache:
  prometheus:

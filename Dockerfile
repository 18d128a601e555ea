# docker build --target cpu -t confabn:0.3.0-cpu .
# docker build --target cuda -t confabn:0.3.0-cuda .

FROM python:3.14.8-slim-trixie AS python

FROM python AS build
ENV PATH=/opt/confabn/bin:$PATH PIP_CONSTRAINT=/src/deploy/constraints.txt PIP_NO_CACHE_DIR=1
WORKDIR /src
COPY deploy/constraints.txt deploy/
RUN python -m venv /opt/confabn

# PyPI's torch brings the CUDA libraries with it. PyTorch's own CPU build brings none.
FROM build AS build-cpu
RUN pip install --no-deps --index-url https://download.pytorch.org/whl/cpu torch torchvision
COPY . .
RUN pip install . && ! pip list | grep -iE '^(nvidia|cuda|triton)'

FROM build AS build-cuda
RUN pip install torch torchvision
COPY . .
RUN pip install .

FROM python AS runtime
RUN useradd --uid 10001 --no-create-home confabn && install -d -o 10001 /var/cache/confabn
# Converted models are kept here, so that only the first start converts them.
ENV XDG_CACHE_HOME=/var/cache
VOLUME /var/cache/confabn
USER 10001
# The server won't start on this address without authentication, or consent to go without.
ENV PATH=/opt/confabn/bin:$PATH CONFABN_HOST=0.0.0.0
EXPOSE 50051 8080 9464
HEALTHCHECK --start-period=120s --interval=10s --timeout=5s \
    CMD ["python", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.getenv('CONFABN_METRICS_PORT', 9464))); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["confabn"]
CMD ["serve"]

FROM runtime AS cuda
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility CONFABN_ENGINE=cuda
COPY --from=build-cuda /opt/confabn /opt/confabn

FROM runtime AS cpu
COPY --from=build-cpu /opt/confabn /opt/confabn

apiVersion: v2
name: confabn
description: Grades photos of corrosion, cracks and efflorescence over gRPC and HTTP
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.25.0-0"

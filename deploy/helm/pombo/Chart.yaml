apiVersion: v2
name: pombo
description: A self-hosted webhook delivery service
version: 0.1.0
appVersion: 0.1.0

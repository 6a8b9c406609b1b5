apiVersion: v2
name: postgres
description: A single PostgreSQL server
version: 0.1.0
appVersion: "17"

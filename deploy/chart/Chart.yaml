apiVersion: v2
name: outfit
description: Outfit's gate for MirroredImages, its pod webhook, and node upgrades
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"

services:
  web: {image: "nginx:1.27", environment: {API_TOKEN: made-up}, logging: {driver: none}}

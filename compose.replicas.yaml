# Two replicas on one Redis, at ports 7411 and 7412. Either takes any call.
services:
  gateway-a:
    extends: { file: compose.yaml, service: gateway }
    environment:
      ADVERTISE_URL: http://gateway-a:7411

  gateway-b:
    extends: { file: compose.yaml, service: gateway }
    ports: !override ["127.0.0.1:7412:7411"]
    environment:
      ADVERTISE_URL: http://gateway-b:7411
    volumes: ["gateway-b:/data"]

  redis:
    extends: { file: compose.yaml, service: redis }

volumes:
  gateway:
  gateway-b:
  redis:

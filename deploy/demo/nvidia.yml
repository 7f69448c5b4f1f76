# Puts NVIDIA's tritonserver image, with its ONNX Runtime backend and a GPU, in the place of the demo's small one:
#   TRITON_IMAGE=... docker compose -f docker-compose.yml -f deploy/demo/nvidia.yml up
x-nvidia: &nvidia
  image: ${TRITON_IMAGE:?name NVIDIA's tritonserver image}
  pull_policy: missing
  read_only: false
  deploy:
    resources:
      reservations:
        devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

services:
  models:
    environment:
      TRITON_BACKEND: onnxruntime
  triton-a:
    <<: *nvidia
    build: !reset null
  triton-b: *nvidia

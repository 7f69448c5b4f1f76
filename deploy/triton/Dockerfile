# The real Triton 2.51 server with its Python backend alone, from NVIDIA's nvidia-pytriton package. For the demo.
ARG PYTHON_IMAGE=python:3.11-slim-bookworm
FROM ${PYTHON_IMAGE}
ARG SITE=/opt/triton/lib/python3.11/site-packages
ARG SERVER=${SITE}/pytriton/tritonserver
COPY requirements.txt /opt/triton/
RUN python3.11 -m venv /opt/triton \
 && /opt/triton/bin/pip install --no-cache-dir --no-deps --no-compile --requirement /opt/triton/requirements.txt \
 && cp ${SERVER}/python_backend_stubs/3.11/triton_python_backend_stub ${SERVER}/backends/python/ \
 && chmod +x ${SERVER}/bin/tritonserver ${SERVER}/backends/python/triton_python_backend_stub \
 && ln -s ${SERVER} /opt/tritonserver
# With that link and this path, the command line is the same as in NVIDIA's image.
ENV PATH=/opt/triton/bin:/opt/tritonserver/bin:$PATH LD_LIBRARY_PATH=${SITE}/nvidia_pytriton.libs ORT_DISABLE_TELEMETRY=1
USER 65532:65532
EXPOSE 8000 8001 8002
CMD ["tritonserver", "--help"]

# From the repository's root:
#   docker build -f api/Dockerfile -t tsbatch .
#   docker run -p 127.0.0.1:8000:8000 tsbatch
FROM python:3.12-slim

COPY pyproject.toml README.md LICENSE /source/
COPY tsbatch /source/tsbatch
RUN pip install --no-cache-dir "/source[postgres]" \
    && rm -r /source \
    && useradd --create-home tsbatch \
    && install --directory --owner tsbatch /cache /state
COPY api/asgi.py /app/

USER tsbatch
WORKDIR /app
# The code is for the processor that builds the image. Another kind compiles its own at the start.
ENV NUMBA_CACHE_DIR=/cache
RUN tsbatch compile
EXPOSE 8000
HEALTHCHECK --start-period=180s \
    CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/healthz')"]
CMD ["python", "asgi.py", "0.0.0.0", "8000"]

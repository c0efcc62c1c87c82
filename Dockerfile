FROM python:3.11-slim

ENV PYTHONUNBUFFERED=1 ONLYIF_HOME=/home/onlyif/data
RUN useradd --create-home onlyif
WORKDIR /app

# The library first, so that editing a flow or a prompt does not install everything again.
COPY pyproject.toml README.md LICENSE ./
COPY src src
ARG EXTRAS=all,cluster
RUN pip install --no-cache-dir ".[$EXTRAS]"
COPY . .

USER onlyif
CMD ["python", "worker.py"]

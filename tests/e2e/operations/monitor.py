"""What Prometheus and a kubelet see of a service."""

from prometheus_client.parser import text_string_to_metric_families

from support.http_client import Http
from support.stack import free_port


class Monitor:
    def __init__(self, netns=None):
        self.address = f"127.0.0.1:{free_port()}"
        self.http = Http(f"http://{self.address}", None, netns)

    def probe(self, path):
        """The status, or None if nothing listens."""
        try:
            return self.http.get(path, expect=None).status
        except ConnectionError:
            return None

    def families(self):
        return list(text_string_to_metric_families(self.http.get("/metrics").body.decode()))

    def value(self, name, **labels):
        """The sum of the samples that have these labels."""
        return sum(
            sample.value
            for family in self.families()
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

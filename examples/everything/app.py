def compose(self):
    service = self.resources.service("Service", "v1", name="shop-app")
    service.spec.ports = [{"name": "http", "port": 80}]

    secret = self.resources.secret("Secret", "v1", name="shop-app")
    secret.desired.stringData.url = self.spec.url

    # The cluster picks the address, so the status waits for the Service.
    self.status.summary = f"{self.spec.job} at {service.observed.spec.clusterIP}"
    self.connection.url = self.spec.url

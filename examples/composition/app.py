class App(BaseComposite):
    """A database, and the settings by which a shop reaches it."""

    def compose(self):
        name = self.metadata.name

        service = self.resources.service("Service", "v1", name=f"{name}-db")
        service.spec.ports = [{"name": "sql", "port": self.spec.port or 5432}]

        # The cluster picks this address, so the settings wait for the Service.
        address = f"{service.observed.spec.clusterIP}:{service.spec.ports[0].port}"

        quota = self.resources.quota("ResourceQuota", "v1", name=name)
        quota.spec.hard["count/jobs.batch"] = str(self.spec.jobs)

        # And for the quota's status, which its controller writes once it is enforced.
        settings = self.resources.settings("ConfigMap", "v1", name=f"{name}-settings")
        settings.data.DATABASE = address
        settings.data.MAX_JOBS = quota.status.hard["count/jobs.batch"]

        self.status.address = address
        self.connection.url = f"postgres://shop:{self.spec.password}@{address}/shop"

- name: earlier steps are passed on
  request:
    desired: {composite: {resource: {status: {a: 1}}}, resources: {kept: {resource: {kind: K}, ready: READY_FALSE}, changed: {resource: {spec: {a: 1}}}, dropped: {resource: {kind: K}}}}
    context: {other: 1, apiextensions.crossplane.io/environment: {region: eu}}
  body: |
    self.status.b = self.status.a + 1
    self.resources.changed.spec.b = self.environment.region
    del self.resources.dropped
    self.environment.zone = 'a'
    self.context.mine = [(name, r.ready) for name, r in self.resources] + [len(self.resources), 'kept' in self.resources]
    self.ttl = 1.5
    self.output.seen = self.request.desired.resources.dropped.resource.kind
  want:
    desired: {composite: {resource: {status: {a: 1, b: 2}}}, resources: {kept: {resource: {kind: K}, ready: READY_FALSE}, changed: {resource: {spec: {a: 1, b: eu}}}}}
    context:
      other: 1
      apiextensions.crossplane.io/environment: {region: eu, zone: a}
      mine: [[changed, null], [kept, false], 2, true]
      iteration: 1
      _pythonic: {test: {iteration: 1}}
    meta.ttl: 1.500s
    output: {seen: K}
- name: resources
  observed: {a: {metadata: {annotations: {crossplane.io/external-name: seen}}}, b: {kind: ConfigMap}, c: {kind: ConfigMap}}
  request: {observed: {resources: {a: {connectionDetails: {password: cHc=}}}}}
  body: |
    a = self.resources.a('Secret', 'v1', 'ns', name='named')
    a.type = 'Opaque'
    a.data.k = B64Encode(a.connection.password)
    a.ready = False
    self.status.seen = [a.name, a.externalName, self.kind, self.apiVersion, self.metadata.name, self.observed.kind]
    self.resources.b('ConfigMap', 'v1').autoReady = False
    self.resources.c = {'apiVersion': 'v1', 'kind': 'ConfigMap'}
    self.resources.c.externalName = 'given'
  want:
    desired.resources:
      a: {ready: READY_FALSE, resource: {apiVersion: v1, kind: Secret, type: Opaque, data: {k: cHc=}, metadata: {name: named, namespace: ns, annotations: {crossplane.io/external-name: seen}}}}
      b: {resource: {apiVersion: v1, kind: ConfigMap}}
      c: {ready: READY_TRUE, resource: {apiVersion: v1, kind: ConfigMap, metadata: {annotations: {crossplane.io/external-name: given}}}}
    status.seen: [a, seen, XR, example.org/v1, xr, XR]
- name: conditions and results
  observed: {db: {status: {conditions: [{type: Ready, status: "False", reason: Creating, lastTransitionTime: "2026-01-01T00:00:00Z"}]}}}
  request: {observed: {composite: {resource: {status: {conditions: [{type: Old, status: "True"}]}}}}}
  body: |
    ready = self.resources.db.conditions.Ready
    self.conditions.Database(ready.reason, 'not yet', ready.status, claim=True)
    self.conditions.Other.status = None
    self.status.copy = ready
    self.status.all = [(c.type, c.status) for c in self.conditions]
    self.results.warning('Slow', 'it is slow', False)
    self.results.info(message='fine').reason = 'Fine'
    self.status.results = [r.warning for r in self.results]
  want:
    conditions:
      - {type: Database, status: STATUS_CONDITION_FALSE, reason: Creating, message: not yet, target: TARGET_COMPOSITE_AND_CLAIM}
      - {type: Other, status: STATUS_CONDITION_UNKNOWN}
      - {type: ResourcesComposed, status: STATUS_CONDITION_TRUE, reason: AllComposed, message: All resources are composed}
    results: [{severity: SEVERITY_WARNING, reason: Slow, message: it is slow, target: TARGET_COMPOSITE}, {severity: SEVERITY_NORMAL, reason: Fine, message: fine}]
    status:
      copy: {type: Ready, status: "False", reason: Creating, message: "", lastTransitionTime: "2026-01-01T00:00:00Z"}
      all: [[Database, false], [Old, true], [Other, null]]
      results: [true, false]
- {name: a resource's conditions are read only, body: self.resources.a.conditions.Ready.status = True, fatal: read only}
- {name: a fatal result, body: "self.results.fatal('No', 'it cannot be')", fatal: it cannot be}
- name: required resources are asked for under both names
  body: &requireds |
    found = self.requireds.maps('ConfigMap', 'v1', labels={'app': 'web'})
    self.requireds.one('v1', 'Secret', 'ns', 'name')
    self.requireds.later('Secret', 'v1', name=self.resources.x.status.name)
    self.resources.a('Thing', 'x/v1').spec.first = found[0].data.k
    self.status.names = [r.metadata.name for r in found]
  want:
    requirements.resources: &selectors
      maps: {apiVersion: v1, kind: ConfigMap, matchLabels: {labels: {app: web}}}
      one: {apiVersion: v1, kind: Secret, namespace: ns, matchName: name}
    requirements.extraResources: *selectors
    conditions: null
    "@a": null
- name: and read under the new one
  body: *requireds
  request: {requiredResources: &found {maps: {items: [{resource: {metadata: {name: m}, data: {k: v}}}]}, one: {}}}
  want: &answered {"@a.spec.first": v, status.names: [m], "conditions[0].reason": AllComposed, requirements.resources: *selectors}
- {name: or the old one, body: *requireds, request: {extraResources: *found}, want: *answered}
- name: a requirement that found nothing is answered by the second pass
  body: self.resources.a.spec.k = self.requireds.one('Secret', 'v1', name='s')[0].data.k
  request: {context: {_pythonic: {test: {iteration: 1, requireds: {one: {kind: Secret, apiVersion: v1, matchName: s}}}}}}
  want: {"conditions[0].reason": DesiredUnknowns, context.iteration: 2}
- name: connection details and their Secret
  request: {credentials: {db: {credentialData: {data: {password: cHc=}}}}, input: {writeConnectionSecretToRef: {name: conn, namespace: ns}}}
  observed: {connection-secret: {data: {host: aA==}}}
  body: &connection |
    self.connection.password = self.credentials.db.password
    self.connection['port'] = 5432
    self.connection.host = self.resources.db.status.host
    self.connection.gone = 'x'
    del self.connection.gone
    self.status.host = self.connection.observed.host
  want:
    desired.composite: {connectionDetails: {password: cHc=, port: NTQzMg==}, resource: {status: {host: h}}}
    "@connection-secret": {apiVersion: v1, kind: Secret, type: connection.crossplane.io/v1alpha1, metadata: {name: conn, namespace: ns}, data: {password: cHc=, port: NTQzMg==, host: aA==}}
- name: Crossplane 1 writes that Secret itself
  v1: true
  spec: {writeConnectionSecretToRef: {name: conn}}
  body: *connection
  want: {desired.resources: null, desired.composite.connectionDetails: {port: NTQzMg==}}
- name: the Secret of a cluster-scoped composite needs a namespace
  body: "self.connectionSecret.name = 'conn'\nself.connection(a='b')"
  fatal: must specify connection secret namespace
- name: the log says which call it is about
  body: self.logger.warning('%d of %s', 2, self.kind)
  log: level=WARN msg="2 of XR" apiVersion=example.org/v1 kind=XR name=xr tag=the-tag step=test
- name: helpers, attributes and a base class
  script: |
    from crossplane.pythonic import BaseComposite, Map as M
    from acme import shop
    class Base(BaseComposite):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            self.prefix = self.metadata.name
        def label(self, text): return M(label=f'{self.prefix}-{text}')
    class Mine(Base):
        def compose(self):
            self.status = self.label(shop.LIMIT)
  want: {status: {label: xr-3}}
- {name: a bare function, script: "def compose(self): self.status.a = 1", want: {status.a: 1}}
- {name: a class from a module, script: acme.shop.Shop, request: {input: {parameters: {who: me}}}, want: {status.who: me}}
- {name: inlined, spec: {code: "def compose(self):\n  self.status.a = 1"}, request: {input: {inlined: code}}, want: {status.a: 1}}
- name: a composite of kind Composite
  request: {observed: {composite: {resource: {kind: Composite}}}}
  spec: {composite: acme.shop.Shop, parameters: {who: you}}
  want: {status.who: you}
- {name: no other kind brings its own script, spec: {composite: acme.shop.Shop}, fatal: Missing input "composite"}
- {name: inlined but missing, request: {input: {inlined: code}}, fatal: Missing inlined spec.code}
- {name: no class, script: "x = 1\n", fatal: does not have a BaseComposite class}
- {name: two classes, script: "class A(BaseComposite): pass\nclass B(BaseComposite): pass", fatal: "multiple BaseComposite classes: A and B"}
- {name: no compose, script: "class A(BaseComposite): pass", fatal: has no compose method}
- {name: not a class, script: acme.shop.LIMIT, fatal: acme.shop.LIMIT is not a class}
- {name: no such class, script: acme.shop.Nope, fatal: "acme.shop does not define: Nope"}
- {name: no such module, script: nope.Shop, fatal: No module named 'nope'}
- {name: a misspelt attribute, body: self.resorces.a, fatal: "line 3: Test has no .resorces field or method (did you mean .resources?)"}
- name: a fault passes the earlier state on
  request: {desired: {resources: {kept: {resource: {kind: K}}}}}
  body: "del self.resources.kept\n1 / 0"
  fatal: "line 4: ZeroDivisionError"
  want: {"@kept.kind": K}

- name: a resource with an unknown is withheld
  body: &network |
    vpc = self.resources.vpc('VPC', 'ec2/v1')
    subnet = self.resources.subnet('ec2/v1', 'Subnet')
    subnet.spec.vpcId = vpc.status.id
    subnet.spec.routes = ['local', f'via-{vpc.status.id}']
    subnet.spec.cidr = 'new'
    subnet.unknownsFatal = self.spec.fatal or None
    self.status.vpcId = vpc.status.id
    self.ready = True
  spec: {}
  want:
    desired: {composite: {ready: READY_FALSE, resource: {status: {}}}, resources: {vpc: {resource: {apiVersion: ec2/v1, kind: VPC}}}}
    conditions: [{type: ResourcesComposed, status: STATUS_CONDITION_FALSE, reason: DesiredUnknowns, message: "Desired resources with unknowns: subnet"}]
    results: [{severity: SEVERITY_NORMAL, reason: DesiredUnknowns, message: "Desired resources with unknowns: subnet"}]
- name: and is composed once that is known
  body: *network
  spec: {}
  observed: {vpc: {status: {id: v-1}}}
  want:
    "@subnet": {apiVersion: ec2/v1, kind: Subnet, spec: {vpcId: v-1, routes: [local, via-v-1], cidr: new}}
    desired.composite: {ready: READY_TRUE, resource: {status: {vpcId: v-1}}}
    conditions: [{type: ResourcesComposed, status: STATUS_CONDITION_TRUE, reason: AllComposed, message: All resources are composed}]
    results: null
    meta.ttl: 60s
- name: one that exists keeps its observed values
  body: *network
  spec: {}
  observed: &existing {subnet: {spec: {vpcId: v-0, routes: [old, via-v-0], cidr: old}}}
  want:
    "@subnet.spec": {vpcId: v-0, routes: [local, via-v-0], cidr: new}
    results: [{severity: SEVERITY_WARNING, reason: ObservedUnknowns, message: "Observed resources with unknowns: subnet"}]
- name: and stays even if it has none
  body: *network
  spec: {}
  observed: {subnet: {kind: Subnet}}
  want: {"@subnet.spec": {routes: [local], cidr: new}}
- name: unknownsFatal
  body: *network
  spec: {fatal: true}
  observed: *existing
  fatal: "Observed resources with unknowns: subnet"
  want: {"conditions[0].reason": FatalUnknowns, "@subnet.spec.vpcId": v-0}
- name: whatever is computed from an unknown is unknown
  body: |
    u = self.resources.other.status.id
    for i, v in enumerate([
      f'{u:>9}', str(u).lower(), 'a' + u, '%s' % u, '{}'.format(u), '-'.join(['a', u]), f'{u}'[:3], u.split('/')[1], u + 1, [1] + u,
      B64Encode(f'x{u}'), B64Decode(u), format(Map(a=u), 'json'), str(Map(a=[u])), str([u]), Json(u).a, Yaml(f'a: {u}'), {f'k{u}': 1},
      'a'.replace('a', u), int(f'{u}'), {'a': 1}[u], [*u], Unknown(), max(1, u), Map(a=u).a.b,
    ]):
      self.resources[f'r{i}']('Thing', 'v1').spec.v = v
    self.resources[f'for-{u}']('Thing', 'v1')
    self.resources.key('Thing', 'v1').spec[u] = 1
    self.results.info('Waiting', f'for {u}')
  want: {desired.resources: null, "results[0].message": for <<UNKNOWN>>}
- name: an unknown key keeps the observed ones
  observed: {a: {metadata: {labels: {zone-1: "on"}}}}
  body: |
    self.resources.a.metadata.labels = {f'zone-{self.resources.b.status.zone}': 'on', 'app': 'web'}
  want: {"@a.metadata.labels": {zone-1: "on", app: web}}
- name: a resource that is unknown as a whole is kept
  observed: {a: {kind: K, metadata: {name: a, uid: u}, spec: {x: 1}, status: {z: 2}}}
  body: self.resources.a = Yaml(self.resources.b.status.manifest)
  want: {"@a": {kind: K, metadata: {name: a}, spec: {x: 1}}}
- name: addDependency
  observed:
    up: {metadata: {name: up-1}, status: {conditions: [{type: Ready, status: "True"}]}}
    down: {metadata: {name: down-1}, status: {id: d, conditions: [{type: Synced, status: "True"}]}}
  body: |
    up, down = self.resources.up('A', 'x/v1'), self.resources.down('A', 'x/v1')
    self.resources.afterUp('B', 'x/v1').addDependency(up)
    self.resources.afterDown('B', 'x/v1').addDependency(down)
    self.resources.afterField('B', 'x/v1').addDependency(down, down.status.id)
    down.setReadyCondition('Synced')
    self.resources.afterSynced('B', 'x/v1').addDependency(down)
  want:
    "@afterUp.metadata.annotations": {pythonic.dependency/up: up-1}
    "@afterDown": null
    "@afterField.metadata.annotations": {pythonic.dependency/down: d}
    "@afterSynced.metadata.annotations": {pythonic.dependency/down: down-1}
- name: usages
  observed: &used {vpc: {metadata: {name: vpc-1}, status: {id: v, arn: a}}, subnet: {metadata: {name: subnet-1}}}
  body: &usages |
    self.usages = True
    vpc, subnet = self.resources.vpc('VPC', 'ec2/v1'), self.resources.subnet('Subnet', 'ec2/v1')
    subnet.spec.vpcId = vpc.status.id
    subnet.spec.arns[0] = vpc.status.arn
  want:
    "@subnet_VPC_vpc-1":
      apiVersion: protection.crossplane.io/v1beta1
      kind: ClusterUsage
      spec:
        reason: "spec.arns[0] = status.arn\nspec.vpcId = status.id"
        replayDeletion: true
        by: {apiVersion: ec2/v1, kind: Subnet, resourceRef: {name: subnet-1}}
        of: {apiVersion: ec2/v1, kind: VPC, resourceRef: {name: vpc-1}}
- name: usages under Crossplane 1
  v1: true
  observed: *used
  body: *usages
  want: {"@subnet_VPC_vpc-1.apiVersion": apiextensions.crossplane.io/v1beta1, "@subnet_VPC_vpc-1.kind": Usage}
- name: a usage of a required resource in another namespace
  observed: {a: {metadata: {name: a-1}}}
  request:
    observed: {composite: {resource: {metadata: {namespace: home}}}}
    requiredResources: {cm: {items: [{resource: {apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: far}, data: {k: v}}}]}}
  body: |
    a = self.resources.a('A', 'x/v1')
    a.usages = True
    a.spec.k = self.requireds.cm('ConfigMap', 'v1', 'far', 'c')[0].data.k
  want: {"@a_ConfigMap_far_c.kind": Usage, "@a_ConfigMap_far_c.spec.of.resourceRef": {name: c, namespace: far}}

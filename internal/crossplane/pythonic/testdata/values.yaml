- name: a field is true if it exists
  spec: {"off": false, zero: 0, empty: {}, nothing: null, name: web}
  body: |
    s = self.spec
    self.status.truth = [bool(v) for v in (s.off, s.zero, s.empty, s.nothing, s.missing, s.missing.deeper[3])]
    self.status.equal = [s.off == False, s.nothing == None, s.name == 'web', s.missing == None, s.empty == {}, s.name in ('db', 'web')]
    self.status.sizes = [len(s), len(s.off), len(s.name), len(s.missing), int(s.missing), 'name' in s, 'missing' in s]
    self.status.text = f'{s.off} {s.zero} {s.nothing} {s.name:>4} {s.zero:02d}'
    self.status.fallback = s.missing or 'default'
  want:
    status:
      truth: [true, true, true, true, false, false]
      equal: [true, true, true, false, true, true]
      sizes: [5, 0, 3, 0, 0, true, false]
      text: false 0 null  web 00
      fallback: default
- name: writing makes the path, and reading makes nothing
  body: |
    r = self.resources.a('Thing', 'example.org/v1')
    self.resources.onlyRead.status.id
    r.spec.onlyRead.at.all
    first, again = r.spec.rules[0], r.spec.rules[0]
    first.verb = 'get'
    again.count = 2
    r.spec.rules[append].verb = 'list'
    r.spec.rules[-1].last = True
    r.spec.ports[append] = 80
    r.spec.ports.append(443)
    r.spec.ports.extend([1, 2])
    del r.spec.ports[2]
    r.spec.items = {'a.b/c': None, 'n': (1.5, 2.0)}
    r.spec.gone = 1
    del r.spec.gone, r.spec.never
    r.spec.format(kind='json')
    r.spec.reset.old = 1
    r.spec.reset('x', 'y')
    r.spec.copy = r.spec.reset
    r.spec.reset[0] = 'z'
    with r.metadata.labels as labels:
      labels['app'] = 'web'
  want:
    desired.resources:
      a:
        resource:
          apiVersion: example.org/v1
          kind: Thing
          metadata: {labels: {app: web}}
          spec:
            rules: [{verb: get, count: 2}, {verb: list, last: true}]
            ports: [80, 443, 2]
            items: {a.b/c: null, "n": [1.5, 2]}
            format: {kind: json}
            reset: [z, "y"]
            copy: [x, "y"]
- name: maps iterate as sorted pairs, and fields work as plain values
  spec: {tags: {b: two, a: one}, zones: [x, "y"], count: 2, name: a-b, pairs: [[1, 2]]}
  body: |
    s = self.spec
    self.status.pairs = [f'{k}={v}' for k, v in s.tags] + [a + b for a, b in s.pairs]
    self.status.plain = [s.count + 1, s.name.upper(), s.name[:1], ','.join(s.zones), s.zones + ['z'], list(range(s.count)), {'a-b': 1}[s.name]]
    self.status.methods = [list(s.tags.keys()), s.tags.get('c', 3), s.missing.get('c', 4), list(s.missing.items())]
    merged = s.tags | {'c': 'three'}
    merged.d = 4
    self.status.merged = [merged, {**s.tags, **s.missing}]
  want:
    status:
      pairs: [a=one, b=two, 3]
      plain: [3, A-B, a, "x,y", [x, "y", z], [0, 1], 1]
      methods: [[a, b], 3, 4, []]
      merged: [{a: one, b: two, c: three, d: 4}, {a: one, b: two}]
- name: constructors and encodings
  body: |
    m = Map(b=List(1, 'é', None), a=Map())
    m.c.d = 'yes'
    self.status.json = [format(m, 'json'), format(m, 'jsonc'), format(List('\x7f'), 'jsonc')]
    self.status.yaml = str(Map(text='a\nb\n', n='12', b=List(1.5, True), c=m.c))
    self.status.parsed = [Json('{"a": [1, 2.5]}').a, Yaml('x: &x {a: on, b: "on", c: 010, d: 1e3}\ny: {<<: *x, a: 2}').y, YamlAll('1\n---\na: b'), Yaml('')]
    self.status.base64 = [B64Encode('é'), B64Decode(Map(x='aGk=').x)]
    self.status.unknown = bool(Unknown())
  want:
    status:
      json:
        - "{\n  \"a\": {},\n  \"b\": [\n    1,\n    \"\\u00e9\",\n    null\n  ],\n  \"c\": {\n    \"d\": \"yes\"\n  }\n}"
        - '{"a":{},"b":[1,"\u00e9",null],"c":{"d":"yes"}}'
        - '["\u007f"]'
      yaml: "b:\n- 1.5\n- true\nc:\n  d: 'yes'\nn: '12'\ntext: |\n  a\n  b\n"
      parsed: [[1, 2.5], {a: 2, b: "on", c: 8, d: "1e3"}, [1, {a: b}], null]
      base64: [w6k=, hi]
      unknown: false
- {name: the request is read only, spec: {}, body: "pass\nself.spec.x = 1", fatal: "Compose exception: script, line 4: ValueError: spec.x is read only"}
- {name: a string has no fields, spec: {a: text}, body: self.spec.a.b, fatal: "spec.a is of type 'str', so it has no field 'b'"}
- {name: a message has only its own fields, body: self.response.meta.tagg = 'x', fatal: has no field 'tagg'}
- {name: a message checks its types, body: self.response.meta.tag = 5, fatal: cannot hold a value of type 'int'}
- {name: a function is no data, body: self.status.f = len, fatal: status.f cannot hold a value of type 'function'}
- {name: text must be UTF-8, body: self.status.f = b'\xff', fatal: not UTF-8}
- {name: a number must be finite, body: self.status.f = float('nan'), fatal: cannot hold nan}
- {name: copies count as memory, body: "m = Map()\nfor i in range(99): m[str(i)] = m", fatal: memory limit}
- {name: shared text counts as memory, body: "s = 'x' * 2**20\nwhile True: self.status.all[append] = s", fatal: memory limit}
- {name: keys count as memory, body: "s = 'x' * 2**20\nfor i in range(999): setattr(self.status.all[append], s, 1)", fatal: memory limit}
- {name: a far index counts as memory, body: "self.status.all[10**12] = 1", fatal: memory limit}
- {name: nesting is bounded, body: "m = Map()\nwhile True: m = m.a", fatal: nested more than 200 deep}
- {name: an alias that holds itself, body: "Yaml('&a [*a]')", fatal: an anchor contains itself}

"""Each program sets result, and must give what it gives in Python."""
def tags(): return 'global'
class Base:
    """A docstring."""
    size: int = 2
    double = size * 2
    def __init__(self, name, *, extra=()):
        self.name = name
        self.extra = list(extra)
    def tags(self):
        return [tags(), self.name]
    def format(self, n: int) -> str:
        return format(n, '03d')
class Mixin(Base):
    def tags(self): return super().tags() + ['mixin']
class Other(Base):
    def tags(self): return super().tags() + ['other']
class Child(Mixin, Other):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self._n = 0
    @property
    def n(self): return self._n
    @n.setter
    def n(self, value): self._n = value * 10
    @staticmethod
    def add(a, b): return a + b
    @classmethod
    def make(cls): return cls('made')
    def __str__(self): return 'child ' + self.name
c = Child('x', extra='ab')
c.n += 2
result = [c.tags(), c.format(7), c.double, c.n, c.extra, c.add(1, 2), Child.make().name, f'{c}',
          isinstance(c, Other), type(c).__name__, hasattr(c, 'nope'), getattr(c, 'nope', 5), type('') is str]
# ---
result = []
i = 0
while True:
    i += 1
    if i % 2: continue
    elif i > 6: break
    else: result.append(i)
for x in 'ab':
    if x == 'c': break
else:
    result.append('no c')
for x in range(3):
    for y in range(3):
        pass
    if x == 1: break
else:
    result.append('never')
# ---
a, *middle, z = range(5)
(p, q), [r] = ['x', 'y'], [1]; p, q = 'xy'
first = second = []
first += [1]; d = {'k': [1, 2, 3, 4], 'gone': 0}
d['k'][0], d['new'] = d['k'][-1], 9
del d['gone'], d['k'][1]
d['k'][1:] = 'ab'
d['new'] **= 2
d |= {'m': None}
for head, *tail in [(1, 2, 3)]: pass
result = a, middle, z, p, q, r, second, d, head, tail
# ---
calls = []
def note(v):
    calls.append(v)
    return v
def f(a, b=2, /, *rest, key=None, **more): return a, b, rest, key, more
def twice(fn): return lambda *a: fn(fn(*a))
@twice
def inc(n): return n + 1
def fact(n): return 1 if n < 2 else n * fact(n - 1)
assert note(1) < note(2) < note(3), note('not evaluated')
result = (note(3) < note(2) < note(1), calls, f(*[1, 2], 3, *(4,), key=1, **{'x': 1}, **dict(y=2)), inc(1), fact(25),
          next((x for x in [1, 2, 3] if x > 1), None), next(iter([]), 'none'))
# ---
items = [3, 1, 2]
items.insert(-1, 9); items.remove(1); items.extend('a'); items.pop(); items.sort(key=lambda x: -x); items.reverse()
d = dict([('a', 1)], b=2)
d.update({'c': 3}, d=4); d.setdefault('a', 0); d.setdefault('e', []).append(1); d.pop('b')
s = {1, 2}; s.add(3); s.discard(1)
load = 'é'.encode('utf-8')
text = ''
for i in range(20000):
    text += f'line {i}\n'
result = items, items.index(9), d.popitem(), list(d.items()), sorted(s | {7}), load, load.decode(), len(text), text[-7:], \
    divmod(-7, 2), (1,) * 2, b'\x00a' b'b'

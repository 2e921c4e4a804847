// Seeded graphs, with folders that need each other, small enough for dagre and too large for it.
const { outline, treeOf } = await import('/assets/graph/folders.js');
const { layOut } = await import('/assets/graph/layout.js');

for (let seed = 1; seed <= 60; seed++) {
  let state = seed * 7919;
  const below = (n) => (state = (state * 48271) % 2147483647) % n;
  const nodes = [], count = seed % 20 ? 1 + below(25) : 300;
  for (let i = 0; i < count; i++) {
    const folders = Array.from({ length: below(3) }, () => `f${below(3)}/`).join('');
    const edges = Array.from({ length: i && below(3) }, () => ({ from: nodes[below(i)].address, outputs: ['id', 'a_rather_long_name_for_an_output'].slice(below(3)) }));
    nodes.push({ address: below(3) ? `${folders}s${i}` : `${folders}each:a/${i}`, edges });
  }
  const tree = treeOf(nodes), closed = new Set([...tree.folders.keys()].filter(() => !below(4)));
  const order = outline(nodes, tree, (id) => !closed.has(id)), { boxes, wires, width, height } = layOut({ ...order, down: seed % 3 === 0, aspect: 1.9 });

  const within = (a, b) => a.x >= b.x - 1 && a.y >= b.y - 1 && a.x + a.width <= b.x + b.width + 1 && a.y + a.height <= b.y + b.height + 1;
  const overlap = (a, b) => a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;
  const byID = new Map(boxes.map((box) => [box.id, box])), leaves = boxes.filter((box) => box.type !== 'open');
  const ids = (wrong) => wrong.map((box) => box.id ?? box.address ?? box.to);
  same(`${seed}: stacks that nothing shows`, ids(nodes.filter((n) => !byID.has(n.address) && !tree.around.get(n.address).some((id) => byID.get(id)?.type === 'closed'))), []);
  same(`${seed}: boxes outside the whole`, ids(boxes.filter((box) => !within(box, { x: 0, y: 0, width, height }))), []);
  same(`${seed}: stacks outside their folders`, ids(leaves.filter((box) => tree.around.get(box.id)?.some((id) => !within(box, byID.get(id))))), []);
  same(`${seed}: boxes that overlap`, ids(leaves.filter((a) => leaves.some((b) => a !== b && overlap(a, b)))), []);
  same(`${seed}: wires`, wires.length, order.links.length);
  same(`${seed}: wires that go nowhere`, ids(wires.filter((wire) => /NaN|Infinity/.test(wire.path + wire.at.x + wire.at.y))), []);
}

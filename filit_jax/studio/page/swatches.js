// The colours that stand for classes on the label map. A class keeps its colour for as long as it exists.

const rgb = (hex) => [0, 2, 4].map((start) => parseInt(hex.slice(start, start + 2), 16));

const NATURAL = new Map(Object.entries({
  unlabelled: "000000", sky: "8ecaf5", sea: "2f55c8", sand: "ecd49a", rock: "7a5230", mountain: "8f86b8", river: "19c2b0",
  tree: "1f6b3c", plant: "3fae6a", field: "c9b03a", grass: "9bd44a", building: "c98f65", road: "5d6679", sidewalk: "b9c0cc", car: "e5484d",
}));
const SPARE = (
  "ff3fa4 ff9330 b44be0 f5eedc ffd84d 8c1d4f a8f0cf 3b1f78 f7a8d0 0d5c63 8a8a1c ffc7a1 " +
  "9d8df1 19c2b0 2f55c8 e5484d 3f9b5a 7a5230 b5e03a 8ecaf5"
).split(" ");
const BRIGHTEST = 4; // The first few are left for added classes, which then stand out.

function spare(index) {
  if (index < SPARE.length) return rgb(SPARE[index]);
  // Irrational strides keep successive colours far apart.
  return [0.8191725, 0.6710436, 0.5497005].map((stride) => 40 + Math.floor(((index * stride) % 1) * 215));
}

// Maps each name of the Map `classes` to [r, g, b]. `earlier` is the last result.
export function swatchesFor(classes, earlier) {
  const names = [...classes.keys()];
  const swatches = new Map();
  const used = new Set();
  const give = (name, colour) => {
    if (swatches.has(name) || used.has(`${colour}`)) return;
    swatches.set(name, colour);
    used.add(`${colour}`);
  };
  for (const name of names) if (earlier.has(name)) give(name, earlier.get(name));
  for (const name of names) if (NATURAL.has(name)) give(name, rgb(NATURAL.get(name)));
  const next = { added: 0, base: BRIGHTEST };
  for (const [name, { added }] of classes) {
    while (!swatches.has(name)) give(name, spare(added ? next.added++ : next.base++));
  }
  return swatches;
}

"""The paper's twenty tasks for each data set, in order, by the names that our readers give.

They are reconstructed from the supplement's Table S1. docs/data.md says which are inferred.
"""

ADE20K_TASKS = (
    *("runway", "arcade machine", "hovel", "booth", "dirt track"),
    *("escalator", "stage", "ship", "fountain", "conveyer belt"),
    *("canopy", "washer", "swimming pool", "barrel", "waterfall"),
    *("tent", "cradle", "tank", "lake", "pier"),
)

COCO_STUFF_TASKS = (
    *("parking meter", "bear", "donut", "toaster", "hot dog"),
    *("scissors", "hair drier", "cupboard", "floor-stone", "moss"),
    *("floor-marble", "ceiling-tile", "mat", "toothbrush", "mud"),
    *("salad", "solid-other", "net", "waterdrops", "straw"),
)

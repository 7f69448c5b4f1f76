version: 1
ensembles:
  vit:
    inputs: {image: bytes}
    steps:
      - {name: decode, kind: decode_image}
      - {name: resize, kind: resize_image, width: 224, height: 224}
      - {name: normalize, kind: normalize_image, mean: 0.5, std: 0.5}
    outputs: {pixel_values: normalize.pixel_values}
  clip:
    inputs: {image: bytes}
    steps:
      - {name: decode, kind: decode_image}
      - {name: resize, kind: resize_image, shortest_edge: 224, filter: bicubic}
      - {name: crop, kind: crop_image, width: 224, height: 224}
      - {name: normalize, kind: normalize_image, mean: [0.4815, 0.4578, 0.4082], std: [0.2686, 0.2613, 0.2758]}
    outputs: {pixel_values: normalize.pixel_values}

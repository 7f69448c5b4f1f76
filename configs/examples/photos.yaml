# Says what a photo shows, as one of ImageNet's thousand classes.
#   tutti serve configs/examples/photos.yaml
#   curl --data-binary @cat.jpg localhost:8000/predict
version: 1
ensembles:
  classify:
    inputs: {image: bytes}
    steps:
      - {name: photo, kind: decode_image}
      - {name: resized, kind: resize_image, width: 224, height: 224}
      - {name: pixels, kind: normalize_image, mean: 0.5, std: 0.5}
      - {name: model, kind: transformer, model: "hf://google/vit-base-patch16-224"}
      - {name: best, kind: classify, labels: "hf://google/vit-base-patch16-224/config.json"}
      - {name: five, kind: classify, labels: "hf://google/vit-base-patch16-224/config.json", top_k: 5}
    outputs: {label: best.label, score: best.score, labels: five.label, scores: five.score}

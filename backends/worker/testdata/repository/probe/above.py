WHERE = "model folder"

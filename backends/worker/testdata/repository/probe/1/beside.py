WHERE = "version folder"

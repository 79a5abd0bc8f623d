# A Hugging Face model: model.path= takes its config.json, its folder, or its name on the Hub.
kind: hf
path: null

_target_: drivegen.models.planners.emma.planner.EMMA
base: HuggingFaceTB/SmolVLM-256M-Instruct  # a name on Hugging Face, or a folder: SmolVLM, Idefics3 or LLaVA
tuning: full  # of the decoder, or lora; the vision encoder is frozen
lora_rank: 16
cache_features: true  # keeps each scene's image features in the dataset's cache/, 74 KB a scene for this base
feature_dropout: 0.0  # of those features, in training
learning_rate: 1e-4
schedule: cosine  # or constant
optimizer: adam  # or muon

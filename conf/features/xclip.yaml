_target_: drivegen.models.video_features.networks.XClipFeatures
weights: microsoft/xclip-base-patch32  # a name on Hugging Face, or a folder

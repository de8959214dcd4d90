defaults:
  - generator
  - _self_

# The other settings are model=generator's. Of `shape`, only the clip's and the condition encoder's sizes count.
wan: Wan-AI/Wan2.1-T2V-1.3B-Diffusers  # a repository or folder with a text-to-video Wan transformer
vae: ${.wan}
lora_rank: 32
shared_noise: 0  # as Wan was trained
ema_decay: 0

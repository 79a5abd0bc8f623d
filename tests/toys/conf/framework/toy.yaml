name: toy
launch:
  trainer: toy

# The DCASE baseline of 2021 and 2022, on which both papers build.
training:
  batch_size: [12, 12, 24]
  n_epochs: 200
  n_epochs_warmup: 50
  const_max: 2
  ema_factor: 0.999
  mixup: soft
  median_window: 7
  n_test_thresholds: 50
  num_workers: 6
opt:
  lr: 0.001
feats: {n_mels: 128, n_window: 2048, hop_length: 256}
# DESED_task changed the range, and added SpecAugment, in April 2024.
scaler: {minmax_range: [0, 1]}
net: {specaugm_t_p: 0, specaugm_f_p: 0}

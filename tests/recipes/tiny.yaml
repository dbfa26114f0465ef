# Laid over any recipe, it trains for four steps on the tests' 2 s clips.
training:
  batch_size: [2, 2, 2]
  n_epochs: 1
  n_epochs_warmup: 1
  validation_interval: 1
  n_test_thresholds: 5
  weak_split: 0.75
  num_workers: 0
  enable_progress_bar: false
data: {net_subsample: 2}
feats: {n_mels: 16, n_filters: 1024, n_window: 1024, hop_length: 800}
net:
  nb_filters: [4, 4]
  pooling: [[2, 4], [1, 4]]
  kernel_size: [3, 3]
  padding: [1, 1]
  stride: [1, 1]
  n_RNN_cell: 4
plugins:
  # With these, an untrained network finds backgrounds too.
  bds: {start_fraction: 0, threshold: 1, min_duration_s: 0.1}

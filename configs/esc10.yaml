# The real-audio benchmark: the baseline's mean teacher, small enough to converge in minutes on a CPU.
# Chosen on the baseline's validation scores alone.
training:
  batch_size: [6, 4, 6]
  batch_size_val: 25
  n_epochs: 26
  n_epochs_warmup: 3
  num_workers: 0
  ema_factor: 0.99
  median_window: 3
  weak_split: 1
  validation_interval: 2
  obj_metric_synth_type: psds
data:
  net_subsample: 2
opt:
  lr: 0.003
feats: {n_mels: 48, n_filters: 1024, n_window: 1024, hop_length: 640}
net:
  activation: relu
  dropout: 0
  nb_filters: [16, 32, 48, 64]
  pooling: [[2, 3], [1, 4], [1, 2], [1, 2]]
  n_RNN_cell: 48
  n_layers_RNN: 1
  specaugm_t_p: 0
  specaugm_f_p: 0

# FDY-SED's published settings, under the keys that only its own script has.
# The others are translated from a config in DESED_task's keys, such as ../fdy_sed.yaml.
generals:
  warn: false
  save_folder: exps/fdy_sed
  savepsds: true
  test_on_public_eval: false
training:
  test_only: false
  debug: false
  div_dataset: false
  div_ratio: 25
  w_weak: 0.5
  w_weak_cons: 1
  decode_weak_valid: 0
  decode_weak_test: 1
  trainweak_only: false
  afl_loss: null
  # For DESED's classes. Others get training.median_window.
  median_window: [5, 11, 5, 5, 5, 67, 61, 49, 5, 17]
  mixup_rate: 1
  time_mask_ratios: [5, 20]
  transform:
    n_transform: 2
    choice: [1, 0, 0]
    filter_db_range: [-4.5, 6]
    filter_bands: [2, 5]
    filter_minimum_bandwidth: 4
    filter_type: step
    freq_mask_ratio: 16
    noise_snrs: [35, 40]
scaler:
  statistic: instance
  normtype: minmax
  dims: [0, 2]
CRNN:
  n_input_ch: 1
  pool_dim: time
  attention: class

# What post-processing gains alone. This is the baseline's best on the validation set.
title: The baseline, post-processed
paper: esc10
host: embedded
config: esc10
plugins: [temperature, median_filter, csebbs]
set: {median_filter.length_s: 0.24, csebbs.tune: true}
seeds: [1, 2, 3]
test_sets: [matched, mismatched]
reconstruction: false
reported:
  matched: {psds1: 0.175, psds2: 0.346}
  mismatched: {psds1: 0.150, psds2: 0.330}

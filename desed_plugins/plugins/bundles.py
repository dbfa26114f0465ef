"""The papers' methods under the names that the papers give them."""

from desed_plugins.core.plugin import Bundle

RCT = Bundle(
    "Random Consistency Training (Shao, Loweimi and Li, 2022).",
    {"hard_mixup": {}, "random_warp": {}, "self_consistency": {}},
)
BI_BDS = Bundle(
    "Background Domain Switch in both directions (Lin, Bondi and Ghaffarzadegan, 2023).",
    {"bds": {"bidirectional": True}},
)

"""The figures that the paper's supplement prints in Tables S2, S3, S5 and S6, by variant."""

_SCORES = ("miou", "accuracy", "frechet", "scene_frechet")
RATES = ("forgetting_miou", "forgetting_accuracy", "forgetting_frechet")

# The scores above, then any rates.
_FIGURES = {
    "ade20k": {
        "filit": "23.2 49.6 77.1 80.7 0% 0% 0%",
        "oracle": "23.5 50.4 74.4 77.8",
        "sft": "16.8 40.7 170.2 147.8 35.6% 24.4% >50%",
        "fclade": "21.8 49.1 78.4 87.0 0% 0% 0%",
        "lifelong": "10.0 25.2 170.5 112.3 37.7% 32.6% >50%",
        "piggyback": "5.2 15.4 253.9 153.3 >50% >50% >50%",
        "spade": "23.5 52.8 59.0 60.0",
        "cc-fpse": "21.6 48.1 81.8 72.1",
        "clade": "23.8 53.5 65.0 66.9",
        "oasis": "25.0 51.8 68.4 79.2",
        "no-conv": "23.0 48.8 81.6 84.0",
        "no-norm": "22.5 48.5 83.7 88.4",
        "no-transfer": "23.0 49.4 84.1 87.2",
        "20-shot": "23.2 49.6 77.1 80.7",
        "15-shot": "23.2 49.5 77.4 80.1",
        "10-shot": "23.2 49.4 77.0 79.9",
        "5-shot": "23.0 49.1 77.9 82.2",
        "1-shot": "23.0 49.1 79.6 82.0",
        "mini": "– – 81.3 94.8",  # noqa: RUF001
    },
    "coco_stuff": {
        "filit": "18.0 37.9 32.7 22.3 0% 0% 0%",
        "oracle": "18.0 38.0 32.0 28.8",
        "sft": "15.0 32.4 64.4 37.6 16.3% 13.5% >50%",
        "fclade": "14.9 34.4 48.2 45.8 0% 0% 0%",
        "lifelong": "2.2 4.8 160.0 57.3 >50% >50% >50%",
        "piggyback": "2.6 7.7 208.4 116.2 >50% >50% >50%",
        "spade": "18.4 41.5 23.0 17.7",
        "cc-fpse": "16.6 35.6 45.8 25.7",
        "clade": "17.2 39.6 32.2 29.1",
        "oasis": "20.0 41.5 25.2 30.6",
    },
}
# After tasks 0, 1 and 20 of ADE20K, and for each class. PiggybackGAN's are those that the paper
# measured, rather than those that it quotes.
_SIZES = {
    "filit": "18.99M 19.05M 20.15M 0.06M",
    "mini": "6.70M 6.73M 7.28M 0.03M",
    "piggyback": "13.16M 13.64M 22.32M 0.48M",
}


def scores(data: str, variant: str) -> dict[str, str]:
    """Returns the paper's figures as it prints them; none for other data or variants."""
    return dict(zip(_SCORES + RATES, _FIGURES.get(data, {}).get(variant, "").split(), strict=False))


def sizes(data: str, variant: str) -> list[str]:
    """Returns the paper's row of Table S6, if it has one."""
    return _SIZES.get(variant, "").split() if data == "ade20k" else []

"""McNemar's exact test, on the rows where two results differ."""


def one_sided(wins: int, losses: int) -> float:
    """The chance of so few wins, if winning and losing were equally likely."""
    from scipy.special import bdtr

    return float(bdtr(wins, wins + losses, 0.5)) if losses else 1.0


def two_sided(wins: int, losses: int) -> float:
    return min(1.0, 2 * one_sided(min(wins, losses), max(wins, losses)))

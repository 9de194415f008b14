"""Looking at results.

    plots        figures
    tables       the best models side by side
    outlines     what is said of each kind of result, for the terminal and the page alike
    page         the HTML report
    refitting    the chosen model in statsmodels

Importing this package imports none of them, since matplotlib and pandas are slow to load.
"""

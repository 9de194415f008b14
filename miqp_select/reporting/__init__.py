"""Looking at results.

    plots        figures
    tables       the best models side by side
    summary      what is said of one model
    outlines     what is said of each kind of result, for the printout and the page alike
    text         those outlines as text
    page         the HTML report
    refitting    the chosen model in statsmodels

Importing this package imports none of them, since matplotlib and pandas are slow to load.
"""

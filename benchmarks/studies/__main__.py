"""python -m benchmarks.studies [--samples N] [--out FOLDER]

Remakes the studies of selection, one after another. That of intervals has its own command.
"""

from benchmarks.studies import exactness, sales, sigma_bias

if __name__ == "__main__":
    for study in sigma_bias, exactness, sales:
        study.main()

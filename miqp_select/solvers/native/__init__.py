"""Our own branch and bound.

driver      deals subtrees out to workers, and gathers what they find
subtrees    a limited amount of search on some of them
scouting    a second search, which only narrows the gap
checkpoint  the file from which a search resumes
"""

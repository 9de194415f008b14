"""The compiled branch and bound. It names no loss: `seam` lists what it asks of one.

descent       the depth-first loop, and what is done at each node
seam          the operations that a loss provides
space         the candidates, the rules and the ranking, as arrays
tree          what stays the same throughout a search
node, scratch what a node keeps, and the room that no node keeps
decisions     including and excluding terms
rules         clauses and budgets on the choice of terms
pool          the best subsets so far, and the cutoff for each size
fitting       the least-squares fit and the rank of one subset
box           that fit under bounds on the coefficients
tilt          a quadratic below the loss, tilted to charge for each term that is used
sizes         which sizes that bound closes, and at what price
tilting       the tilted bound as a loss's operations
budget_prices, box_multipliers       how that bound learns of the constraints
leaves, group_leaves, signed_leaves  screening every way to add the last few terms
branching     which term to branch on
tableau, group_tableau               the loss after each one-term change, for the heuristics
"""

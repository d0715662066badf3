"""The checker. It uses integers and rationals, rounds only outward, and shares no code with the search.

    certificate, format_1   the file, and the formulation that one of format 1 refers to
    check, member           its claims about a problem
    mixtures                its bound on the worst value of every policy
    records, box, forms, rows, step, tree
                            whether its records prove a bound on a bilinear program; read them in this order
    table, wide             a step's sweep in compiled integers, for a large proof
    processes               running the checks of subtrees on all cores

docs/certificates.md has the argument.
"""

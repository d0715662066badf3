"""What holds on a box: intervals, affine forms, linear rows, and the bound that multipliers on them prove."""

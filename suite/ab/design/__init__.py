"""What the user chooses: the options, the control, a prior on lift, and the decision rule."""

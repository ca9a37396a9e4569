"""The learners that users name. Each is a frozen set of options, from which ``loops`` or ``deep`` trains."""

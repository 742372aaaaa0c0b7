"""Expression trees as controllers for any Gymnasium or PettingZoo env."""

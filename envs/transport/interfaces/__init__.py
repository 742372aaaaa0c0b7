"""Table transport behind PettingZoo's and Gymnasium's interfaces."""

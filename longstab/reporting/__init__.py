"""What was found, and all the prose and tables that say so. `findings` holds the numbers, and the rest renders them."""

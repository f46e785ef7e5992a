"""MuJoCo's tasks in C++."""

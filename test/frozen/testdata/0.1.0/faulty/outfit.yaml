outfit: 1
name: Not a name

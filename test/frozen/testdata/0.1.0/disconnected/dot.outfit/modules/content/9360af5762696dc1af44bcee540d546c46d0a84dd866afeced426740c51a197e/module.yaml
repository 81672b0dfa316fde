name: issue
version: 2.0.0
install: [{id: text, type: file, path: /etc/issue, content: "${node:name}\n"}]

conda_tools "kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16" kube-apiserver kube-controller-manager kubectl etcd

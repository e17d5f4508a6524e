from sklearn import datasets, ensemble, impute, pipeline

import tacita

X, y = datasets.load_breast_cancer(return_X_y=True, as_frame=True)
fitted = pipeline.make_pipeline(impute.SimpleImputer(), ensemble.GradientBoostingClassifier())
model = tacita.compile(fitted.fit(X[100:], y[100:]), calibrate=X[100:])
tacita.keygen("owner")
tacita.keygen("clinic")
with tacita.Server(model, key="owner.key", allow="clinic.pub") as server:
    client = tacita.Client(server.address, server_key="owner.pub", key="clinic.key")
    print(client.predict(X[:100]))
